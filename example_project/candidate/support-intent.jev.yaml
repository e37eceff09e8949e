# A shorter wording that reads well and should not ship. It is outside jev_calibration_paths, so
# it is gated only when it is named: pytest --jev-calibration candidate/support-intent.jev.yaml
name: support-intent-candidate
version: 4
model: jev-1.14.0
question:
  name: intent
  type: choice
  instructions: What is this message about?
  criteria: [billing, returns, shipping, technical, other]
run: support-intent.jsonl
bins: {count: 5}
automation: {threshold: 0.85, exclude: [other]}
gates:
  ece: {max: 0.05}
  ordering: {max: 0.05}
  automation_gap: {max: 0.10}
baseline: ../runs/support-intent.jsonl
dataset: {path: ../cases/tickets.jsonl, state: "support_router.questions:ticket_state"}
