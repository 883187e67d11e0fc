# After `make wheel` on Debian 12: docker build -f scripts/emulator.Dockerfile -t tidemill-emulator dist
FROM debian:12-slim

RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates default-jre-headless procps python3-venv tini \
 && rm -rf /var/lib/apt/lists/*
COPY tidemill-*.whl /opt/wheels/
RUN python3 -m venv /opt/tidemill \
 && /opt/tidemill/bin/pip install --no-cache-dir "$(ls /opt/wheels/*.whl)[spark]" \
 && useradd --create-home emulator

USER emulator
WORKDIR /home/emulator
ENV PATH=/opt/tidemill/bin:$PATH
EXPOSE 8090
# It does not start without TIDEMILL_TOKEN. tini reaps what cancelled runs leave.
ENTRYPOINT ["tini", "--", "tidemill", "emulator", "--host", "0.0.0.0"]
