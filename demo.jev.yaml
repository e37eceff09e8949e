name: demo
version: 1
question:
  type: choice
run: demo.jsonl
bins:
  method: equal_width
  count: 10
gates:
  accuracy:
    min: 0.99
