FROM python:3.12-slim

WORKDIR /src
COPY pyproject.toml requirements.lock README.md LICENSE ./
COPY shared shared
COPY producer producer
COPY worker worker
COPY console console
RUN pip install --no-cache-dir -c requirements.lock . && useradd --create-home hedgerow
# A new volume takes the owner of the folder that it is mounted on.
RUN install -d -o hedgerow -g hedgerow -m 700 /archive

USER hedgerow
WORKDIR /home/hedgerow
ENV PYTHONUNBUFFERED=1
# Fills numba's cache, so that a container on the same kind of processor starts at once.
RUN python -c "from hedgerow_worker.warm_up import load_kernels; load_kernels()"

ENTRYPOINT ["hedgerow"]
CMD ["--help"]
