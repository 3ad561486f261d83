# A cluster with no Kubernetes: two teams share 16 GPUs, and speech wants its half back.
now: 2026-10-01T12:00:00Z
queues:
  - {name: org}
  - {name: vision, parent: org, guarantee: {gpu: 8}}
  - {name: speech, parent: org, guarantee: {gpu: 8}}
jobs:
  - {name: pretrain, queue: vision, requests: {gpu: 8}, started: 2026-10-01T07:00:00Z, checkpoint: 2026-10-01T11:50:00Z}
  - {name: sweep, queue: vision, requests: {gpu: 2}, tasks: 2, started: 2026-10-01T08:10:00Z}
  - {name: ablation, queue: vision, requests: {gpu: 2}, started: 2026-10-01T09:15:00Z}
  - {name: notebook, queue: vision, requests: {gpu: 2}, started: 2026-10-01T11:05:00Z}
  - {name: finetune, queue: speech, requests: {gpu: 8}}
