# Orders and the customers who place them. Every engine can read and write these tables.
format: 1
name: sales
version: 1.0.0
tables:
  - name: orders
    description: One row for each order
    columns:
      id: long!
      customer_id: long!
      placed_at: timestamptz
      total: decimal(12,2)
      lines: list<struct<sku:string,quantity:int>>
    column_descriptions:
      total: In euros (€), tax included
      lines.element.quantity: Units ordered
    partition_by:
      - day(placed_at)
    max_snapshot_age_hours: 168

  - name: customers
    columns:
      id: long!
      name: string
      address: struct<city:string,country:string>
      labels: map<string,string>
    partition_by:
      - bucket(16, id)
    write_mode: merge-on-read
