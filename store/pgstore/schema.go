package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

const schemaVersion = 1

// Schema returns the SQL that makes the tables which [New] would make with opts, for those who
// migrate by hand. Run it in one transaction. The store then needs only SELECT, INSERT, UPDATE
// and DELETE on these tables. Nil options are the defaults, and wrong ones give New's error.
func Schema(opts *Options) (string, error) {
	o, err := checked(opts)
	if err != nil {
		return "", err
	}
	d := database{prefix: o.Prefix}
	return d.named(schema), nil
}

const schema = `CREATE TABLE mcpctx_version (version integer PRIMARY KEY);
INSERT INTO mcpctx_version VALUES (1);

CREATE TABLE mcpctx_records (
	owner    text COLLATE "C" NOT NULL,
	name     text COLLATE "C" NOT NULL,
	revision bigint NOT NULL,
	expires  bigint NOT NULL,
	value    bytea  NOT NULL,
	PRIMARY KEY (owner, name)
);
CREATE INDEX ON mcpctx_records (expires);

CREATE TABLE mcpctx_messages (
	id      bigint PRIMARY KEY,
	topic   text   NOT NULL,
	body    bytea  NOT NULL,
	expires bigint NOT NULL
);
CREATE TABLE mcpctx_counter (
	id           integer PRIMARY KEY CHECK (id = 1),
	last_message bigint  NOT NULL
);
INSERT INTO mcpctx_counter VALUES (1, 0);
`

// setUp makes the tables if they are missing, and checks their version.
func (d *database) setUp(ctx context.Context) error {
	version, err := d.version(ctx)
	if sqlState(err) == undefinedTable {
		// Statements that are sent together are one transaction. If replicas race, one commits
		// and only then do the others fail. So a failure counts only if the tables are still missing.
		_, failure := d.exec(ctx, d.named(schema))
		version, err = d.version(ctx)
		if err != nil && failure != nil {
			return fmt.Errorf("the tables could not be made; let this role create them, run the SQL of pgstore.Schema by hand, or set another Options.Prefix: %w", failure)
		}
	}
	switch {
	case err != nil:
		return fmt.Errorf("read %sversion: %w", d.prefix, err)
	case version > schemaVersion:
		return fmt.Errorf("the tables have version %d, and this release reads version %d; upgrade mcpctx, or set another Options.Prefix", version, schemaVersion)
	case version < 1:
		return errors.New(d.named("mcpctx_version holds no version; if these tables are the store's, run the INSERT statements of pgstore.Schema"))
	}
	return nil
}

func (d *database) version(ctx context.Context) (int, error) {
	var version int
	err := d.query(ctx, d.named(`SELECT coalesce(max(version), 0) FROM mcpctx_version`), func(rows *sql.Rows) error {
		if !rows.Next() {
			return nil // the reason is in rows.Err
		}
		return rows.Scan(&version)
	})
	if err != nil {
		return 0, err
	}
	return version, nil
}
