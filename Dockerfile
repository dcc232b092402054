FROM python:3.13-slim AS build
ARG EXTRAS=audit
RUN python -m venv /opt/sansheng
COPY . /src
RUN /opt/sansheng/bin/pip install --no-cache-dir "/src[${EXTRAS}]"

FROM python:3.13-slim
# More Debian packages that your projects need, such as "golang-go make".
ARG PACKAGES=""
# No bubblewrap: Docker's default profile denies the namespaces that it needs, so commands run under Landlock.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gh git nodejs npm openssh-client tini ${PACKAGES} \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 sansheng \
    && install --directory --owner sansheng --group sansheng --mode 700 /data
COPY --from=build /opt/sansheng /opt/sansheng
ENV PATH=/opt/sansheng/bin:$PATH \
    SANSHENG_HOME=/data \
    PYTHONUNBUFFERED=1
USER sansheng
WORKDIR /home/sansheng
VOLUME /data
HEALTHCHECK --interval=60s --timeout=15s --start-period=30s CMD ["sansheng", "health"]
ENTRYPOINT ["tini", "--", "sansheng"]
CMD ["run"]
