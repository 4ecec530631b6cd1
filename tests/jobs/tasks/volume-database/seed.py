import os
import sqlite3

with sqlite3.connect(os.environ["DATABASE"]) as database:
    database.execute("create table orders (item, price)")
    database.executemany("insert into orders values (?, ?)", [("tea", "$4.10"), ("pot", "$1,200"), ("tea", "0.29")])
