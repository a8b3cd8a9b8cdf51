package pgstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/mcpctx/mcpctx/store/pgstore"
)

// The program also imports a driver, here _ "github.com/jackc/pgx/v5/stdlib".
func ExampleNew() {
	ctx := context.Background()
	pool, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		panic(err)
	}
	defer pool.Close()
	pool.SetMaxOpenConns(10)
	pool.SetMaxIdleConns(10)

	db, err := pgstore.New(ctx, pool, nil)
	if err != nil {
		panic(err)
	}
	defer db.Close()

	log.Println(db.List(ctx, "owner", ""))
}

func ExampleSchema() {
	migration, err := pgstore.Schema(&pgstore.Options{Prefix: "shop_"})
	if err != nil {
		panic(err)
	}

	first, _, _ := strings.Cut(migration, "\n")
	fmt.Println(first)
	// Output: CREATE TABLE shop_version (version integer PRIMARY KEY);
}
