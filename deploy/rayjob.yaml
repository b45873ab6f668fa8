# A sweep as a KubeRay job: kubectl apply -f deploy/rayjob.yaml
# It needs the KubeRay operator, an image built from the Dockerfile, a ReadWriteMany volume claim
# named swm-runs whose storage supports file locks, and an MLflow server.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: swm-sweep
spec:
  entrypoint: python -m swm_ray tune sae_top_k --preset paper --out /runs/sae_top_k
  backoffLimit: 3  # a new cluster after the loss of the head. The same command resumes
  shutdownAfterJobFinishes: true
  runtimeEnvYAML: |
    env_vars:
      MLFLOW_TRACKING_URI: http://mlflow:5000
      HF_HOME: /runs/huggingface
  rayClusterSpec:
    headGroupSpec:
      rayStartParams:
        num-cpus: "0"  # trials stay off the node that the sweep cannot lose
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: registry.example/swm-ray:latest
              resources:
                limits: {cpu: 4, memory: 16Gi}
              volumeMounts:
                - {name: runs, mountPath: /runs}
          volumes:
            - name: runs
              persistentVolumeClaim: {claimName: swm-runs}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            securityContext: {fsGroup: 1000}
            containers:
              - name: worker
                image: registry.example/swm-ray:latest
                resources:
                  limits: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 1}
                volumeMounts:
                  - {name: runs, mountPath: /runs}
            volumes:
              - name: runs
                persistentVolumeClaim: {claimName: swm-runs}
