name: support-intent
version: 3
extends: defaults.yaml
question: {name: intent}
run: ../runs/support-intent.jsonl
automation:
  threshold: {import: "support_router.router:ROUTE_AT"}
  exclude: [other]
gates:
  automation_gap: {max: 0.10, decide: significant}
slices:
  language: {field: meta.language, decide: significant, gates: {ece: {max: 0.08}}}
baseline: ../runs/support-intent.v2.jsonl
