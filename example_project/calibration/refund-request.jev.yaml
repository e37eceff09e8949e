name: refund-request
version: 1
model: jev-1.14.0
state_version: 1
dataset_version: 2026-12
question:
  name: refund
  import: support_router.questions:REFUND
run: ../runs/refund-request.jsonl
automation: {yes_at: 0.90, no_at: 0.10}
gates:
  ece: {max: 0.05}
  automation_gap: {max: 0.10}
  automation_error: {max: 0.05, decide: certified}
  brier_skill: {min: 0.40}
dataset: {path: ../cases/tickets.jsonl, state: "support_router.questions:ticket_state"}
