name: ticket-urgency
version: 1
extends: defaults.yaml
question: {name: urgency}
run: ../runs/ticket-urgency.jsonl
automation:
  signal: probability
  threshold: {import: "support_router.router:URGENCY_AT"}
gates:
  automation_gap: {max: 0.10, decide: significant}
  ece: {max: 0.06}
  auroc: {min: 0.70}
