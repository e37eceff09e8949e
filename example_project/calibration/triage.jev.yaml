# Calls the router's own rule on the recorded answers to all three questions.
name: triage
version: 1
decision:
  uses: [support-intent.jev.yaml, ticket-urgency.jev.yaml, refund-request.jev.yaml]
  rule: support_router.router:decide
  review: [review]
  cost: {error: 10, review: 1}
gates:
  automation_error: {max: 0.05}
  coverage: {min: 0.4}
  miss_rate: {max: 0.05, label: escalate}
