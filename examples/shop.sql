-- The table that shop.c reads.
CREATE TABLE products (id bigint PRIMARY KEY, name text NOT NULL, price numeric NOT NULL);
INSERT INTO products VALUES (1, 'kettle', 30), (2, 'teapot', 18), (3, 'cup', 4);
