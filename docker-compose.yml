# The same single process as `scripts/run`, in a container.
services:
  companion:
    build: .
    init: true
    restart: unless-stopped
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # The port is published on loopback only. Remove this line if you publish it more widely.
      COMPANION_SIGNUP: open
    volumes:
      - data:/data
      - cache:/cache

volumes:
  data:
  cache:
