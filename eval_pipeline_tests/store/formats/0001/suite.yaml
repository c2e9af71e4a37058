name: shop
dataset: cases.yaml
warehouse: sqlite:///shop.sqlite

engines:
  legacy: {type: python, target: "agent:legacy"}
  candidate: {type: python, target: "agent:candidate"}

gate:
  baseline: legacy
  candidate: candidate
  min_cases: 5
