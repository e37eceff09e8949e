# What the three questions' contracts share.
version: 1
model: {import: "support_router.questions:MODEL"}
state_version: 1
dataset_version: 2026-12
dataset: {path: ../cases/tickets.jsonl, state: "support_router.questions:ticket_state"}
question: {import: "support_router.questions:QUESTIONS"}
gates:
  ece: {max: 0.05}
  ordering: {max: 0.05, decide: significant}
