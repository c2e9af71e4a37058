# The questions and the gold queries are model-written. The data is derived from TPC-H.

- id: customers
  question: How many customers are there?
  gold_sql: SELECT count(*) FROM customer

- id: follow-up
  turns: ["How many customers are there?"]
  question: And how many of them are in debt?
  gold_sql: SELECT count(*) FROM customer WHERE acctbal < 0

- id: segment
  question: How many customers are in the building segment?
  gold_sql: SELECT count(*) FROM customer WHERE mktsegment = 'BUILDING'

- id: largest-order
  question: What is the largest order worth?
  gold_sql: SELECT max(totalprice) FROM orders

- id: which-year
  question: How many orders were there that year?
  expect: clarification
  replies: ["1995"]
  gold_sql: SELECT count(*) FROM orders WHERE year(orderdate) = 1995

- id: happiness
  question: Which customers are happiest?
  expect: unanswerable
