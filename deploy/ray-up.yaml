# A cluster on AWS with spot workers: ray up deploy/ray-up.yaml
# Replace the image and both addresses. The nodes' security group must be able to reach EFS.
cluster_name: swm
max_workers: 4
provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu
docker:
  image: registry.example/swm-ray:latest
  container_name: swm
  run_options:
    - --volume=/runs:/runs
    - --env=HF_HOME=/runs/huggingface
    - --env=MLFLOW_TRACKING_URI=http://mlflow.example:5000
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # trials stay off the node that the sweep cannot lose
    node_config:
      InstanceType: m6i.xlarge
  gpu:
    min_workers: 1  # a trial is sized by the nodes that are up when the sweep starts
    max_workers: 4
    resources: {}
    node_config:
      InstanceType: g5.2xlarge
      InstanceMarketOptions: {MarketType: spot}
initialization_commands:
  - sudo apt-get update && sudo apt-get install -y nfs-common
  - sudo mkdir -p /runs
  - mountpoint -q /runs || sudo mount -t nfs4 -o nfsvers=4.1 efs.example:/ /runs
  - sudo chown 1000 /runs
setup_commands: []
head_setup_commands:
  - pip install --user boto3  # for the autoscaler
