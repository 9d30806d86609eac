-- The least that the hosts and the bridge need. For psql.
\set password `cat /run/tierce/shop-password`
CREATE USER shop PASSWORD :'password';
GRANT SELECT ON products TO shop;

\set password `cat /run/tierce/bridge-password`
CREATE USER bridge PASSWORD :'password';
GRANT USAGE ON SCHEMA tierce TO bridge;
GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA tierce TO bridge;
