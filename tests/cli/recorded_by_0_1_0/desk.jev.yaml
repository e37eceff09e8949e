name: desk
version: 1
model: jev-1.14.0
question: {name: desk, type: choice, instructions: "Which desk?", criteria: [a, b]}
dataset: cases.jsonl
run: runs/desk.jsonl
gates: {accuracy: {min: 0.5}, cases: {min: 1}}
