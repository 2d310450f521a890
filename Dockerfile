FROM python:3.11.13-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*

# First the CPU build of PyTorch, or pip would take the CUDA one, which is several GB that the encoder does not use.
COPY constraints.txt /constraints.txt
RUN pip install --no-cache-dir --no-deps --constraint /constraints.txt --index-url https://download.pytorch.org/whl/cpu torch
COPY . /source
RUN pip install --no-cache-dir --constraint /constraints.txt /source && rm -rf /source \
    && useradd --create-home --uid 1000 companion && install -d -m 700 -o companion /data /cache /backups

USER companion
ENV COMPANION_DATA=/data COMPANION_CACHE=/cache COMPANION_HOST=0.0.0.0
EXPOSE 8000
CMD ["companion", "serve"]
