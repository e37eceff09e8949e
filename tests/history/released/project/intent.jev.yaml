name: intent
version: 2
model: jev-1.14.0
state_version: 1
dataset_version: 2026-12
question:
  type: choice
  instructions: Which team should answer?
  criteria: {bill: Payments, tech: Faults}
run: {path: intent.jsonl, labels: cases.jsonl}
automation: {threshold: 0.85, cost: {error: 10, review: 1}}
gates:
  ece: {max: 0.05}
  ordering: {max: 0.05}
  automation_gap: {max: 0.10}
slices:
  language: {field: meta.lang, gates: {accuracy: {min: 0.9}}}
baseline: intent.v1.jsonl
dataset: cases.jsonl
