apiVersion: apps/v1
kind: Deployment
metadata:
  name: scaler
  namespace: operators
spec:
  selector:
    matchLabels: {app: scaler}
  template:
    metadata:
      labels: {app: scaler}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
      containers:
      - name: operator
        image: example.com/scaler:2.7.0
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
