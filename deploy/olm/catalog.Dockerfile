# OPM_IMAGE is the Operator Framework's opm image, from a registry that you trust.
ARG OPM_IMAGE
FROM ${OPM_IMAGE}
LABEL operators.operatorframework.io.index.configs.v1=/configs
COPY catalog /configs
ENTRYPOINT ["/bin/opm"]
CMD ["serve", "/configs"]
