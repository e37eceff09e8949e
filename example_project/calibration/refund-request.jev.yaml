name: refund-request
version: 1
extends: defaults.yaml
question: {name: refund}
run: ../runs/refund-request.jsonl
automation:
  yes_at: {import: "support_router.router:REFUND_AT"}
  no_at: {import: "support_router.router:NO_REFUND_AT"}
gates:
  automation_gap: {max: 0.10, decide: significant}
  automation_error: {max: 0.05, decide: certified}
  brier_skill: {min: 0.40}
