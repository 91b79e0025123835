-- The database of compose-postgres.yml: an application's table, and what Tamis needs to follow it.
CREATE TABLE users (email text PRIMARY KEY);
INSERT INTO users SELECT 'user' || n || '@example.com' FROM generate_series(1, 100000) n;

\getenv password FOLLOWER_PASSWORD
CREATE ROLE tamis LOGIN REPLICATION PASSWORD :'password';
GRANT SELECT (email) ON users TO tamis;
CREATE PUBLICATION tamis FOR TABLE users;
