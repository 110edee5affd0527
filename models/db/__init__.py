"""Everything that differs between PostgreSQL and SQLite: connections, transactions, error codes and pieces of SQL."""
