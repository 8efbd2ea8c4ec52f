# Build from the repository's root: docker build -f deploy/Dockerfile -t graphkiln .
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
WORKDIR /src
# The packages get a layer of their own, which a change to the code leaves alone.
COPY scripts/common.sh scripts/packages.txt scripts/
RUN bash -c 'source scripts/common.sh && install_packages build'
COPY . .
RUN --mount=type=cache,target=/root/.cache/ccache scripts/build
RUN deploy/make-root /image build/bin/kiln && ln -s kiln /image/usr/bin/kilnd

# No shell and no package manager: only the program and the libraries that it loads.
FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 65532:65532
EXPOSE 8470
HEALTHCHECK --interval=15s --timeout=5s CMD ["kiln", "health", "--server", "127.0.0.1:8470"]
ENTRYPOINT ["kilnd"]
CMD ["--listen", "0.0.0.0:8470"]
