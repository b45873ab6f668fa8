# One run as a KubeRay job: kubectl apply -f deploy/rayjob.yaml
# It trains on Wall under the cpu preset, which takes under a quarter of an hour of one worker with
# 4 CPUs, and 1 GB in the bucket. The cluster starts with no worker, and is deleted afterwards.
#
# It needs KubeRay 1.6 or later, an image built from the Dockerfile, a bucket, and a secret:
#   kubectl create secret generic swm-storage --from-literal=SWM_RAY_RUNS=s3://YOUR-BUCKET \
#     --from-literal=AWS_ACCESS_KEY_ID=... --from-literal=AWS_SECRET_ACCESS_KEY=...
# Add AWS_ENDPOINT_URL to it for a store other than Amazon's.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: swm
spec:
  entrypoint: python -m swm_ray train --env wall --preset cpu
  backoffLimit: 3  # a new cluster after the loss of the head. The same command resumes
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}  # Ray's head does not start without a token
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2}
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # work stays off the node that the job cannot lose
      template:
        spec:
          containers:
            - name: head
              image: registry.example/swm-ray:latest
              envFrom: [{secretRef: {name: swm-storage}}]
              resources:
                limits: {cpu: 2, memory: 8Gi}
    workerGroupSpecs:
      - groupName: worker
        replicas: 0
        minReplicas: 0
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: registry.example/swm-ray:latest
                envFrom: [{secretRef: {name: swm-storage}}]
                env:
                  # A pod that outgrows its ephemeral storage is evicted.
                  - {name: SWM_RAY_NODE_CACHE_GB, value: "10"}
                resources:
                  # For a GPU, add nvidia.com/gpu: 1
                  limits: {cpu: 4, memory: 12Gi, ephemeral-storage: 20Gi}
