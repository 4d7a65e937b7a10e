# The course's cluster. It notices a lost node, and a change in load, within seconds and not minutes.
offline: true
nodes:
  - count: 3
    size: {cpu: 2, memory: 2Gi}
nodeLoss: {noticeSeconds: 10, evictSeconds: 5}
autoscaleSeconds: 2
