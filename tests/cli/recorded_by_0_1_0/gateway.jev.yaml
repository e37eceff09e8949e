name: gateway
version: 1
model: typesafe/jev-1.14-20261014
provider: openrouter
state_version: 2
question: {name: desk, type: choice, instructions: "Which desk?", criteria: {a: Returns, b: null}}
dataset: {path: cases.jsonl, state: "builtins:repr"}
run: runs/gateway.jsonl
gates: {accuracy: {min: 0.5}, cases: {min: 1}}
