# One image serves CPUs and NVIDIA GPUs, because torch's Linux wheels bring CUDA with them.
#   docker build -t swm-ray .
#   docker run --shm-size=4g [--gpus all] -v swm-runs:/home/swm/runs swm-ray
# For a smaller image without CUDA, give PyTorch's CPU index as --build-arg TORCH_INDEX_URL=...
FROM python:3.11-slim-bookworm

# g++ serves torch.compile, wget the health probes of KubeRay, and rsync and ssh `ray up`.
# Debian drops superseded versions from its archive, so pins would break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        g++ libegl-mesa0 libegl1 libgl1-mesa-dri libosmesa6 openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/swm_ray
COPY constraints.txt ./
ARG TORCH_INDEX_URL=""
# The versions are in constraints.txt.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir -c constraints.txt \
    ${TORCH_INDEX_URL:+--index-url "$TORCH_INDEX_URL"} torch torchvision
COPY pyproject.toml README.md ./
COPY envs envs
COPY tune_specs tune_specs
COPY swm_ray swm_ray
RUN pip install --no-cache-dir -c constraints.txt . \
    && useradd --create-home --uid 1000 swm \
    && install -d -o swm -g swm /home/swm/runs

# `ray up` puts its token under the image's HOME, and passes --runtime=nvidia with no list of GPUs.
ENV HOME=/home/swm NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,graphics,utility
USER 1000
WORKDIR /home/swm
CMD ["python", "-m", "swm_ray.train"]
