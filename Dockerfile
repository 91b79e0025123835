# docker build -t tamis .
# docker run -p 6390:6390 -e TAMIS_REQUIREPASS=secret -v tamis-data:/data tamis

ARG BASE=debian:bookworm-slim
FROM $BASE AS build
WORKDIR /src
COPY Makefile ./
COPY .ci/packages .ci/
COPY conf/install.mk conf/
RUN .ci/packages make ca-certificates && make deps
COPY . .
RUN make -j"$(nproc)" build/tamis && conf/image-root build/tamis /image && mkdir /data

FROM scratch
COPY --from=build /image /
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV PATH=/usr/bin TAMIS_BIND="* -::*" TAMIS_DIR=/data TMPDIR=/data
WORKDIR /data
VOLUME /data
EXPOSE 6390
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["tamis", "ping", "--started"]
ENTRYPOINT ["tamis"]
CMD ["serve"]
