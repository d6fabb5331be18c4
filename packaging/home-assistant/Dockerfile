# The base has bash, curl, jq and the authorities for TLS.
ARG BUILD_FROM=ghcr.io/home-assistant/base:latest
FROM $BUILD_FROM
COPY dsm /usr/bin/dsm
COPY run.sh /run.sh
# A copy over a network share loses this.
RUN chmod 755 /usr/bin/dsm /run.sh
COPY home.mdsl /usr/share/dsm/
COPY LICENSE-* copyright /usr/share/doc/dsm/
# The base's own init would give dsm too little time to stop.
ENTRYPOINT ["/run.sh"]
