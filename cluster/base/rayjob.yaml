apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: su
spec:
  # A shell reads this, so keep quotes and JSON out of it. A retry runs it on a new cluster, where
  # --resume continues from the last checkpoint.
  entrypoint: >-
    rllib example run su_atari --resume --storage-path /results
    --set config.num_gpus_per_learner=1
    --set config.num_env_runners=12
    --set config.custom_resources_for_main_process.learner=1
    --set config.custom_resources_per_env_runner.runner=1
  submissionMode: K8sJobMode
  backoffLimit: 5
  shutdownAfterJobFinishes: true  # or the GPU stays taken
  ttlSecondsAfterFinished: 60
  rayClusterSpec:
    rayVersion: "2.61.0"  # the image's; token authentication needs it
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # so that no work lands here
        object-store-memory: "500000000"  # it counts against the memory limit
      template:
        spec:
          securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
          containers:
            - name: head
              image: su-rllib-cpu
              imagePullPolicy: Always  # or a node runs its old copy of a tag that was pushed again
              resources:
                limits: {cpu: "2", memory: 8Gi}
              env:
                - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "120"}  # time to save; Ray's is 3 s
                - name: WANDB_API_KEY  # only the Tune driver, which runs here, talks to wandb
                  valueFrom:
                    secretKeyRef: {name: wandb, key: api-key, optional: true}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: su-results}
    workerGroupSpecs:
      # Each `learner` is a seat for one trial's learner, and each `runner` for one runner. Without
      # them Tune would pack runners onto the learner's node.
      - groupName: learner
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams:
          resources: '"{\"learner\": 4}"'
          object-store-memory: "2000000000"
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: learner
                image: su-rllib-cuda
                imagePullPolicy: Always
                resources:
                  limits: {cpu: "4", memory: 48Gi, nvidia.com/gpu: "1"}
                volumeMounts:
                  - {name: results, mountPath: /results}
            volumes:
              - name: results
                persistentVolumeClaim: {claimName: su-results}
      - groupName: runner
        replicas: 3
        minReplicas: 3
        maxReplicas: 3
        rayStartParams:
          resources: '"{\"runner\": 4}"'
          object-store-memory: "1000000000"
        template:
          spec:
            securityContext: {runAsNonRoot: true, runAsUser: 1000, fsGroup: 1000}
            containers:
              - name: runner
                image: su-rllib-cpu
                imagePullPolicy: Always
                resources:
                  limits: {cpu: "4", memory: 8Gi}
                volumeMounts:
                  - {name: results, mountPath: /results}
            volumes:
              - name: results
                persistentVolumeClaim: {claimName: su-results}
