# A sweep as a KubeRay RayJob: `kubectl apply -f rayjob.yaml`. See docs/how-to/clusters.md.
# Replace the image (your trainer's packages, `sweep` and `ray[default]`), the claim and the entrypoint's paths.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  entrypoint: sweep run /shared/project/tune.yaml --results /shared/results
  shutdownAfterJobFinishes: true
  backoffLimit: 3  # a new attempt continues the sweep
  rayClusterSpec:
    rayVersion: "2.61.0"  # the image's. Without it, or below 2.53, KubeRay's probes need wget in the image
    headGroupSpec:
      rayStartParams: {num-cpus: "0", num-gpus: "0"}  # the head runs `sweep` and no trial
      template:
        spec:
          containers:
            - name: head
              image: &image my-trainer:1
              resources:
                limits: {cpu: 2, memory: 8Gi}
              volumeMounts: &mounts
                - {name: shared, mountPath: /shared}
          volumes: &volumes
            - name: shared
              persistentVolumeClaim: {claimName: shared}  # ReadWriteMany
    workerGroupSpecs:
      - groupName: gpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: 16, memory: 64Gi, nvidia.com/gpu: 4}
                volumeMounts: *mounts
            volumes: *volumes
