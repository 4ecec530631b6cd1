import configparser
import socket

settings = configparser.ConfigParser()
settings.read("/etc/ledger/client.ini")
address = settings["database"]["host"], socket.getservbyname("ledger")
with socket.create_server(("127.0.0.1", address[1])), socket.create_connection(address) as connection:
    print(*connection.getpeername())
