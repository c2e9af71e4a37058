name: code-quality-example
dataset: cases.yaml

engines:
  traces: {type: recorded} # Each case brings its own answer. Add your agent here to ask it the same questions.

scorers: [code_quality]
