name: ticket-urgency
version: 1
model: jev-1.14.0
state_version: 1
dataset_version: 2026-12
question:
  name: urgency
  import: support_router.questions:URGENCY
run: ../runs/ticket-urgency.jsonl
signal: probability
automation: {threshold: 0.80}
gates:
  ece: {max: 0.06}
  ordering: {max: 0.10}
  auroc: {min: 0.70}
dataset: {path: ../cases/tickets.jsonl, state: "support_router.questions:ticket_state"}
