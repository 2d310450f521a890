FROM python:3.11-slim-bookworm
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source && rm -rf /source \
    && useradd --create-home companion && install -d -o companion /data /cache
USER companion
ENV COMPANION_DATA=/data COMPANION_CACHE=/cache COMPANION_HOST=0.0.0.0
CMD ["companion", "serve"]
