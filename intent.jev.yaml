name: intent
version: 1
question:
  type: choice
  name: intent
run: intent.jsonl
bins:
  method: equal_width
  count: 10
gates:
  ece:
    max: 0.05
