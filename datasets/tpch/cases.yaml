# The questions and the gold queries are model-written.
# The data is derived from TPC-H. Results on it are not comparable to published TPC-H results.
#
# Each gold query runs unchanged on sample://tpch (DuckDB) and on Trino's tpch.tiny. Counts are cast to DOUBLE before
# a division, because Trino divides integers as integers. Gold has an ORDER BY only where the question asks for an
# order or a top row. A case's first tag names what it chiefly tests.

- id: customers-in-debt
  question: How many customers have a negative account balance?
  gold_sql: SELECT count(*) FROM customer WHERE acctbal < 0
  gold_source: model_written
  tags: [simple_filter]

- id: large-orders
  question: How many orders have a total price above 300,000?
  gold_sql: SELECT count(*) FROM orders WHERE totalprice > 300000
  gold_source: model_written
  tags: [simple_filter]

- id: customer-phone
  question: What is the phone number of the customer with key 42?
  gold_sql: SELECT phone FROM customer WHERE custkey = 42
  gold_source: model_written
  tags: [simple_filter]

- id: high-balance-suppliers
  question: List the names of the suppliers with an account balance above 9,000.
  gold_sql: SELECT name FROM supplier WHERE acctbal > 9000
  gold_source: model_written
  tags: [simple_filter]

- id: small-cheap-parts
  question: How many parts have a size of at most 5 and a retail price below 1,000?
  gold_sql: SELECT count(*) FROM part WHERE size <= 5 AND retailprice < 1000
  gold_source: model_written
  tags: [simple_filter]

- id: low-stock
  question: >-
    Where does a supplier have fewer than 10 units of a part available? Show the part key, the supplier key and the
    available quantity.
  gold_sql: SELECT partkey, suppkey, availqty FROM partsupp WHERE availqty < 10
  gold_source: model_written
  tags: [simple_filter]

- id: highest-modest-balances
  question: >-
    Show the name and account balance of the five customers with the highest balances below 5,000, highest first.
  gold_sql: SELECT name, acctbal FROM customer WHERE acctbal < 5000 ORDER BY acctbal DESC LIMIT 5
  gold_source: model_written
  tags: [simple_filter]

- id: building-customers
  question: How many customers are in the 'BUILDING' market segment?
  gold_sql: SELECT count(*) FROM customer WHERE mktsegment = 'BUILDING'
  gold_source: model_written
  tags: [categorical]

- id: orders-by-status
  question: For each order status, show the status and the number of orders.
  gold_sql: SELECT orderstatus, count(*) FROM orders GROUP BY orderstatus
  gold_source: model_written
  tags: [categorical]

- id: urgent-order-value
  question: What is the sum of the total prices of the orders with priority '1-URGENT'?
  gold_sql: SELECT sum(totalprice) FROM orders WHERE orderpriority = '1-URGENT'
  gold_source: model_written
  tags: [categorical]

- id: balance-by-segment
  question: For each market segment, show the segment and the average account balance of its customers, unrounded.
  gold_sql: SELECT mktsegment, avg(acctbal) FROM customer GROUP BY mktsegment
  gold_source: model_written
  tags: [categorical]

- id: busiest-ship-mode
  question: Which ship mode is used by the most line items? Show only the ship mode.
  gold_sql: SELECT shipmode FROM lineitem GROUP BY shipmode ORDER BY count(*) DESC LIMIT 1
  gold_source: model_written
  tags: [categorical]

- id: returned-by-mail-or-rail
  question: >-
    What is the total quantity of the line items with return flag 'R' whose ship mode is 'MAIL' or 'RAIL'? Give one
    number.
  gold_sql: SELECT sum(quantity) FROM lineitem WHERE returnflag = 'R' AND shipmode IN ('MAIL', 'RAIL')
  gold_source: model_written
  tags: [categorical]

- id: open-and-finished-by-priority
  question: >-
    Show one row for each order priority, with the priority, the number of its orders with status 'O' and the number
    with status 'F'.
  gold_sql: |-
    SELECT orderpriority, count_if(orderstatus = 'O'), count_if(orderstatus = 'F')
    FROM orders
    GROUP BY orderpriority
  gold_source: model_written
  tags: [categorical]

- id: clerk-orders
  question: >-
    How many orders did the clerk 'Clerk#000000951' handle?
  gold_sql: |-
    SELECT count(*) FROM orders WHERE clerk = 'Clerk#000000951'
  gold_source: model_written
  tags: [large_categorical]

- id: parts-of-a-type
  question: List the names of the parts of type 'ECONOMY ANODIZED STEEL'.
  gold_sql: SELECT name FROM part WHERE type = 'ECONOMY ANODIZED STEEL'
  gold_source: model_written
  tags: [large_categorical]

- id: named-customer-balance
  question: >-
    What is the account balance of the customer named 'Customer#000000777'?
  gold_sql: |-
    SELECT acctbal FROM customer WHERE name = 'Customer#000000777'
  gold_source: model_written
  tags: [large_categorical]

- id: brass-parts
  question: How many parts have a type that ends in 'BRASS'?
  gold_sql: SELECT count(*) FROM part WHERE type LIKE '%BRASS'
  gold_source: model_written
  tags: [large_categorical]

- id: top-clerks
  question: >-
    Which three clerks handled the most order value, measured as the sum of their orders' total prices? Show the clerk
    and that sum, largest first.
  gold_sql: |-
    SELECT clerk, sum(totalprice) AS order_value
    FROM orders
    GROUP BY clerk
    ORDER BY order_value DESC
    LIMIT 3
  gold_source: model_written
  tags: [large_categorical]

- id: common-part-types
  question: Which part types have more than 20 parts? Show the type and its number of parts.
  gold_sql: SELECT type, count(*) FROM part GROUP BY type HAVING count(*) > 20
  gold_source: model_written
  tags: [large_categorical]

- id: brand-container-units
  question: >-
    What is the total quantity ordered of parts of brand 'Brand#23' that come in an 'SM CASE' container?
  gold_sql: |-
    SELECT sum(l.quantity)
    FROM lineitem l
    JOIN part p ON p.partkey = l.partkey
    WHERE p.brand = 'Brand#23' AND p.container = 'SM CASE'
  gold_source: model_written
  tags: [large_categorical, join]

- id: asian-nations
  question: List the names of the nations in the region named 'ASIA'.
  gold_sql: |-
    SELECT n.name
    FROM nation n
    JOIN region r ON r.regionkey = n.regionkey
    WHERE r.name = 'ASIA'
  gold_source: model_written
  tags: [join]

- id: german-customers
  question: How many customers are based in the nation named 'GERMANY'?
  gold_sql: |-
    SELECT count(*)
    FROM customer c
    JOIN nation n ON n.nationkey = c.nationkey
    WHERE n.name = 'GERMANY'
  gold_source: model_written
  tags: [join]

- id: order-customer
  question: What is the name of the customer who placed the order with key 7?
  gold_sql: |-
    SELECT c.name
    FROM orders o
    JOIN customer c ON c.custkey = o.custkey
    WHERE o.orderkey = 7
  gold_source: model_written
  tags: [join]

- id: suppliers-by-region
  question: For each region, show its name and the number of suppliers based there.
  gold_sql: |-
    SELECT r.name, count(*)
    FROM supplier s
    JOIN nation n ON n.nationkey = s.nationkey
    JOIN region r ON r.regionkey = n.regionkey
    GROUP BY r.name
  gold_source: model_written
  tags: [join]

- id: top-spenders
  question: >-
    Which five customers spent the most, measured as the sum of their orders' total prices? Show the customer's name and
    that sum, largest first.
  gold_sql: |-
    SELECT c.name, sum(o.totalprice) AS spent
    FROM customer c
    JOIN orders o ON o.custkey = c.custkey
    GROUP BY c.custkey, c.name
    ORDER BY spent DESC
    LIMIT 5
  gold_source: model_written
  tags: [join]

- id: domestic-revenue
  question: >-
    Revenue is a line item's extended price times one minus its discount. For each nation in the region 'EUROPE', show
    its name and the unrounded revenue from line items whose customer and supplier are both based in that nation.
  gold_sql: |-
    SELECT n.name, sum(l.extendedprice * (1 - l.discount))
    FROM lineitem l
    JOIN orders o ON o.orderkey = l.orderkey
    JOIN customer c ON c.custkey = o.custkey
    JOIN supplier s ON s.suppkey = l.suppkey AND s.nationkey = c.nationkey
    JOIN nation n ON n.nationkey = s.nationkey
    JOIN region r ON r.regionkey = n.regionkey
    WHERE r.name = 'EUROPE'
    GROUP BY n.name
  gold_source: model_written
  tags: [join]

- id: cost-by-manufacturer
  question: >-
    A line item costs us its quantity times its own supplier's supply cost for that part. For each part manufacturer,
    show the manufacturer and the total cost of all line items of its parts.
  gold_sql: |-
    SELECT p.mfgr, sum(l.quantity * ps.supplycost)
    FROM lineitem l
    JOIN partsupp ps ON ps.partkey = l.partkey AND ps.suppkey = l.suppkey
    JOIN part p ON p.partkey = l.partkey
    GROUP BY p.mfgr
  gold_source: model_written
  tags: [join]

- id: lines-per-order
  question: On average, how many line items does an order have? Do not round.
  gold_sql: SELECT CAST(count(*) AS DOUBLE) / count(DISTINCT orderkey) FROM lineitem
  gold_source: model_written
  tags: [per_capita]

- id: orders-per-clerk
  question: What is the average number of orders per clerk? Do not round.
  gold_sql: SELECT CAST(count(*) AS DOUBLE) / count(DISTINCT clerk) FROM orders
  gold_source: model_written
  tags: [per_capita]

- id: spend-per-buyer
  question: >-
    Among customers who have ordered, what is the average spend per customer? A customer's spend is the sum of their
    orders' total prices. Do not round.
  gold_sql: SELECT sum(totalprice) / count(DISTINCT custkey) FROM orders
  gold_source: model_written
  tags: [per_capita]

- id: stock-per-supplier
  question: >-
    On average, how many units does a supplier have available, adding up all the parts that it offers? Give one number,
    unrounded.
  gold_sql: SELECT CAST(sum(availqty) AS DOUBLE) / count(DISTINCT suppkey) FROM partsupp
  gold_source: model_written
  tags: [per_capita]

- id: orders-per-customer-by-segment
  question: >-
    For each market segment, show the segment and its number of orders per customer, unrounded. Count customers who
    never ordered too.
  gold_sql: |-
    SELECT c.mktsegment, CAST(count(o.orderkey) AS DOUBLE) / count(DISTINCT c.custkey)
    FROM customer c
    LEFT JOIN orders o ON o.custkey = c.custkey
    GROUP BY c.mktsegment
  gold_source: model_written
  tags: [per_capita, join]

- id: top-nations-per-customer
  question: >-
    Which three nations have the highest order value per customer? Divide the sum of the total prices of a nation's
    orders by all its customers, whether or not they ordered. Show the nation's name and that figure rounded to two
    decimals, highest first.
  gold_sql: |-
    SELECT n.name, round(sum(o.totalprice) / count(DISTINCT c.custkey), 2) AS per_customer
    FROM nation n
    JOIN customer c ON c.nationkey = n.nationkey
    LEFT JOIN orders o ON o.custkey = c.custkey
    GROUP BY n.name
    ORDER BY per_customer DESC
    LIMIT 3
  gold_source: model_written
  tags: [per_capita, join]

- id: customers-per-supplier-by-region
  question: For each region, show its name and the number of customers based there per supplier based there, unrounded.
  gold_sql: |-
    SELECT r.name, CAST(sum(c.customers) AS DOUBLE) / sum(s.suppliers)
    FROM region r
    JOIN nation n ON n.regionkey = r.regionkey
    LEFT JOIN (SELECT nationkey, count(*) AS customers FROM customer GROUP BY nationkey) c ON c.nationkey = n.nationkey
    LEFT JOIN (SELECT nationkey, count(*) AS suppliers FROM supplier GROUP BY nationkey) s ON s.nationkey = n.nationkey
    GROUP BY r.name
  gold_source: model_written
  tags: [per_capita, join]

- id: orders-in-1995
  question: How many orders were placed in 1995?
  gold_sql: SELECT count(*) FROM orders WHERE year(orderdate) = 1995
  gold_source: model_written
  tags: [temporal]

- id: one-day-order-value
  question: What is the sum of the total prices of the orders placed on 15 March 1996?
  gold_sql: SELECT sum(totalprice) FROM orders WHERE orderdate = DATE '1996-03-15'
  gold_source: model_written
  tags: [temporal]

- id: late-line-items
  question: How many line items were received after their commit date?
  gold_sql: SELECT count(*) FROM lineitem WHERE receiptdate > commitdate
  gold_source: model_written
  tags: [temporal]

- id: orders-by-year
  question: Show each year, as a number, and how many orders were placed in it, earliest year first.
  gold_sql: |-
    SELECT year(orderdate) AS order_year, count(*)
    FROM orders
    GROUP BY year(orderdate)
    ORDER BY order_year
  gold_source: model_written
  tags: [temporal]

- id: monthly-units-1997
  question: >-
    For each month of 1997, show the month's number (1 to 12) and the total quantity shipped in it, January first.
  gold_sql: |-
    SELECT month(shipdate) AS ship_month, sum(quantity)
    FROM lineitem
    WHERE year(shipdate) = 1997
    GROUP BY month(shipdate)
    ORDER BY ship_month
  gold_source: model_written
  tags: [temporal]

- id: transit-days-by-ship-mode
  question: >-
    For each ship mode, show the mode and the average number of days from a line item's ship date to its receipt date,
    unrounded.
  gold_sql: SELECT shipmode, avg(date_diff('day', shipdate, receiptdate)) FROM lineitem GROUP BY shipmode
  gold_source: model_written
  tags: [temporal, categorical]

- id: yearly-change-in-orders
  question: >-
    For each year from 1993 through 1997, show the year, as a number, and its number of orders minus that of the year
    before, earliest year first.
  gold_sql: |-
    WITH yearly AS (SELECT year(orderdate) AS order_year, count(*) AS placed FROM orders GROUP BY year(orderdate))
    SELECT later.order_year, later.placed - earlier.placed
    FROM yearly later
    JOIN yearly earlier ON earlier.order_year = later.order_year - 1
    WHERE later.order_year BETWEEN 1993 AND 1997
    ORDER BY later.order_year
  gold_source: model_written
  tags: [temporal]

- id: customers-without-orders
  question: How many customers have never placed an order?
  gold_sql: SELECT count(*) FROM customer WHERE custkey NOT IN (SELECT custkey FROM orders)
  gold_source: model_written
  tags: [anti_join]

- id: rich-customers-without-orders
  question: List the names of the customers with an account balance above 9,900 who have never placed an order.
  gold_sql: |-
    SELECT name
    FROM customer
    WHERE acctbal > 9900 AND custkey NOT IN (SELECT custkey FROM orders)
  gold_source: model_written
  tags: [anti_join]

- id: parts-not-shipped-in-1997
  question: How many parts had no line item shipped in 1997?
  gold_sql: |-
    SELECT count(*)
    FROM part
    WHERE partkey NOT IN (SELECT partkey FROM lineitem WHERE year(shipdate) = 1997)
  gold_source: model_written
  tags: [anti_join, temporal]

- id: orders-without-returns
  question: How many orders have no line item with return flag 'R'?
  gold_sql: |-
    SELECT count(*)
    FROM orders
    WHERE orderkey NOT IN (SELECT orderkey FROM lineitem WHERE returnflag = 'R')
  gold_source: model_written
  tags: [anti_join]

- id: nations-without-indebted-suppliers
  question: List the names of the nations in which no supplier has a negative account balance.
  gold_sql: SELECT name FROM nation WHERE nationkey NOT IN (SELECT nationkey FROM supplier WHERE acctbal < 0)
  gold_source: model_written
  tags: [anti_join]

- id: lapsed-customers
  question: How many customers placed an order in 1996 but none in 1997?
  gold_sql: |-
    SELECT count(DISTINCT custkey)
    FROM orders
    WHERE year(orderdate) = 1996 AND custkey NOT IN (SELECT custkey FROM orders WHERE year(orderdate) = 1997)
  gold_source: model_written
  tags: [anti_join, temporal]

- id: parts-without-european-supplier
  question: How many parts are not offered by any supplier based in the region 'EUROPE'?
  gold_sql: |-
    SELECT count(*)
    FROM part
    WHERE partkey NOT IN (
      SELECT ps.partkey
      FROM partsupp ps
      JOIN supplier s ON s.suppkey = ps.suppkey
      JOIN nation n ON n.nationkey = s.nationkey
      JOIN region r ON r.regionkey = n.regionkey
      WHERE r.name = 'EUROPE'
    )
  gold_source: model_written
  tags: [anti_join, join]

- id: finished-order-percentage
  question: What percentage of orders have status 'F'? Give a number from 0 to 100, unrounded.
  gold_sql: SELECT 100 * CAST(count_if(orderstatus = 'F') AS DOUBLE) / count(*) FROM orders
  gold_source: model_written
  tags: [ratio]

- id: undiscounted-fraction
  question: What fraction of line items have a discount of zero? Give a number from 0 to 1, unrounded.
  gold_sql: SELECT CAST(count_if(discount = 0) AS DOUBLE) / count(*) FROM lineitem
  gold_source: model_written
  tags: [ratio]

- id: price-spread
  question: What is the highest retail price of any part divided by the lowest? Do not round.
  gold_sql: SELECT max(retailprice) / min(retailprice) FROM part
  gold_source: model_written
  tags: [ratio]

- id: air-to-truck
  question: >-
    What is the number of line items with ship mode 'AIR' divided by the number with ship mode 'TRUCK'? Do not round.
  gold_sql: SELECT CAST(count_if(shipmode = 'AIR') AS DOUBLE) / count_if(shipmode = 'TRUCK') FROM lineitem
  gold_source: model_written
  tags: [ratio, categorical]

- id: return-rate-by-ship-mode
  question: >-
    For each ship mode, show the mode and the percentage (0 to 100) of its line items that have return flag 'R', rounded
    to two decimals.
  gold_sql: |-
    SELECT shipmode, round(100 * CAST(count_if(returnflag = 'R') AS DOUBLE) / count(*), 2)
    FROM lineitem
    GROUP BY shipmode
  gold_source: model_written
  tags: [ratio, categorical]

- id: segment-share-of-value
  question: >-
    For each market segment, show the segment and its customers' percentage (0 to 100) of the sum of all orders' total
    prices, rounded to one decimal.
  gold_sql: |-
    SELECT c.mktsegment, round(100 * sum(o.totalprice) / (SELECT sum(totalprice) FROM orders), 1)
    FROM orders o
    JOIN customer c ON c.custkey = o.custkey
    GROUP BY c.mktsegment
  gold_source: model_written
  tags: [ratio, join]

- id: promotion-share-of-revenue
  question: >-
    Revenue is a line item's extended price times one minus its discount. What percentage (0 to 100) of the revenue
    shipped in September 1995 came from parts whose type starts with 'PROMO'? Round to two decimals.
  gold_sql: |-
    SELECT round(
      100 * sum(l.extendedprice * (1 - l.discount)) FILTER (WHERE p.type LIKE 'PROMO%')
        / sum(l.extendedprice * (1 - l.discount)),
      2
    )
    FROM lineitem l
    JOIN part p ON p.partkey = l.partkey
    WHERE year(l.shipdate) = 1995 AND month(l.shipdate) = 9
  gold_source: model_written
  tags: [ratio, join, temporal]

- id: latest-order-date
  question: On what date was the most recent order placed?
  gold_sql: SELECT max(orderdate) FROM orders
  gold_source: model_written
  tags: [temporal_latest]

- id: latest-shipment-by-mode
  question: For each ship mode, show the mode and its most recent ship date.
  gold_sql: SELECT shipmode, max(shipdate) FROM lineitem GROUP BY shipmode
  gold_source: model_written
  tags: [temporal_latest, categorical]

- id: customer-latest-order
  question: Show the order key and total price of the most recent order of the customer with key 100.
  gold_sql: SELECT orderkey, totalprice FROM orders WHERE custkey = 100 ORDER BY orderdate DESC LIMIT 1
  gold_source: model_written
  tags: [temporal_latest]

- id: part-latest-shipments
  question: >-
    Show the ship date and quantity of the three most recently shipped line items of the part with key 500, newest
    first.
  gold_sql: SELECT shipdate, quantity FROM lineitem WHERE partkey = 500 ORDER BY shipdate DESC LIMIT 3
  gold_source: model_written
  tags: [temporal_latest]

- id: orders-on-last-day
  question: List the keys of all the orders placed on the most recent date that has any orders.
  gold_sql: SELECT orderkey FROM orders WHERE orderdate = (SELECT max(orderdate) FROM orders)
  gold_source: model_written
  tags: [temporal_latest]

- id: dormant-customers
  question: >-
    Which customers placed their most recent order before 1995? Show the customer key and the date of that order.
  gold_sql: |-
    SELECT custkey, max(orderdate)
    FROM orders
    GROUP BY custkey
    HAVING max(orderdate) < DATE '1995-01-01'
  gold_source: model_written
  tags: [temporal_latest]

- id: latest-order-of-each-customer
  question: >-
    For each customer in the nation 'JAPAN' who has ordered, show the customer's name and the total price of their most
    recent order. If a customer has several on that date, take the one with the highest order key.
  gold_sql: |-
    SELECT name, totalprice
    FROM (
      SELECT c.name, o.totalprice,
        row_number() OVER (PARTITION BY c.custkey ORDER BY o.orderdate DESC, o.orderkey DESC) AS recency
      FROM orders o
      JOIN customer c ON c.custkey = o.custkey
      JOIN nation n ON n.nationkey = c.nationkey
      WHERE n.name = 'JAPAN'
    ) ranked
    WHERE recency = 1
  gold_source: model_written
  tags: [temporal_latest, join]

- id: shipping-instructions
  question: List the different shipping instructions that appear on line items, each once.
  gold_sql: SELECT DISTINCT shipinstruct FROM lineitem
  gold_source: model_written
  tags: [deduplication]

- id: brand-count
  question: How many different part brands are there?
  gold_sql: SELECT count(DISTINCT brand) FROM part
  gold_source: model_written
  tags: [deduplication]

- id: urgent-customers
  question: How many different customers have placed an order with priority '1-URGENT'?
  gold_sql: SELECT count(DISTINCT custkey) FROM orders WHERE orderpriority = '1-URGENT'
  gold_source: model_written
  tags: [deduplication]

- id: flag-and-status-pairs
  question: List each combination of return flag and line status that occurs on line items, once.
  gold_sql: SELECT DISTINCT returnflag, linestatus FROM lineitem
  gold_source: model_written
  tags: [deduplication]

- id: nations-of-rich-suppliers
  question: List the names of the nations that have a supplier with an account balance above 7,000, each once.
  gold_sql: |-
    SELECT DISTINCT n.name
    FROM nation n
    JOIN supplier s ON s.nationkey = n.nationkey
    WHERE s.acctbal > 7000
  gold_source: model_written
  tags: [deduplication, join]

- id: same-day-repeat-buyers
  question: How many different customers have ever placed more than one order on the same day?
  gold_sql: |-
    SELECT count(DISTINCT custkey)
    FROM (SELECT custkey FROM orders GROUP BY custkey, orderdate HAVING count(*) > 1) repeated
  gold_source: model_written
  tags: [deduplication]

- id: value-of-orders-with-air
  question: >-
    What is the sum of the total prices of the orders that have at least one line item with ship mode 'AIR'? Count each
    order once.
  gold_sql: |-
    SELECT sum(totalprice)
    FROM orders
    WHERE orderkey IN (SELECT orderkey FROM lineitem WHERE shipmode = 'AIR')
  gold_source: model_written
  tags: [deduplication, join]
