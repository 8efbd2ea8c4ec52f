# Build from the repository's root: docker build -f deploy/Dockerfile -t graphkiln .
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# The packages get a layer of their own, which a change to the code leaves alone.
COPY scripts/common.sh scripts/packages.txt scripts/
RUN bash -c 'source scripts/common.sh && install_packages build'
COPY . .
RUN --mount=type=cache,target=/root/.cache/ccache scripts/build
RUN deploy/make-root /image build/bin/kiln && cd /image/usr/bin && \
    for name in kilnd tensorflow_model_server tf_serving_entrypoint.sh; do ln -s kiln $name; done

# No shell and no package manager: only the program and the libraries that it loads.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin MODEL_BASE_PATH=/models MODEL_NAME=model
# /dev/shm can be written even when the root cannot.
ENV KILN_HEALTH_ADDRESS=unix:/dev/shm/kilnd.sock
USER 65532:65532
EXPOSE 8470 8500 8501
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m \
    CMD ["kiln", "health", "--server", "unix:/dev/shm/kilnd.sock"]
ENTRYPOINT ["/usr/bin/tf_serving_entrypoint.sh"]
