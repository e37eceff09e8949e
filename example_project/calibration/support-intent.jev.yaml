name: support-intent
version: 3
model: jev-1.14.0
state_version: 1
dataset_version: 2026-12
question:
  name: intent
  import: support_router.questions:INTENT
run: ../runs/support-intent.jsonl
automation: {threshold: 0.85, exclude: [other]}
gates:
  ece: {max: 0.05}
  ordering: {max: 0.05}
  automation_gap: {max: 0.10}
slices:
  language: {field: meta.language, decide: significant, gates: {ece: {max: 0.08}}}
baseline: ../runs/support-intent.v2.jsonl
dataset: {path: ../cases/tickets.jsonl, state: "support_router.questions:ticket_state"}
