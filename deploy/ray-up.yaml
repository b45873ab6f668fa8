# A head on AWS that starts spot workers when a job needs them:
#   ray up deploy/ray-up.yaml
#   ray exec deploy/ray-up.yaml 'ray job submit -- python -m swm_ray.train'
#   ray down deploy/ray-up.yaml
# That job trains on Wall under the cpu preset, which takes under a quarter of an hour of one
# worker, and 1 GB in the bucket.
#
# Replace the image, the bucket, and the instance profile, whose role may read and write the bucket.
# The head's own role, which `ray up` makes, needs iam:PassRole for that role, and
# ssm:GetParameters to look the machine image up.
cluster_name: swm
max_workers: 1
provider:
  type: aws
  region: us-west-2
auth:
  ssh_user: ubuntu
docker:
  image: registry.example/swm-ray:latest
  container_name: swm
  run_options:
    - --env=SWM_RAY_RUNS=s3://your-bucket
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # work stays off the node that the job cannot lose
    node_config:
      InstanceType: m6i.large
      # Ray's default is too old: torch needs CUDA 13, and so NVIDIA's driver 580 or later.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3}}
  gpu:
    min_workers: 0
    max_workers: 1
    resources: {}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: your-profile}
      InstanceMarketOptions: {MarketType: spot}
setup_commands: []
head_setup_commands:
  - pip install --user boto3  # for the autoscaler
