from orchestrator.builder import Process, constant

loan = Process("loan")
loan.job("mark", inputs={"title": "title", "state": constant("lent")})
with loan.receive("returned", key="title").timeout("P14D"):
    loan.job("mark", inputs={"title": "title", "state": constant("overdue")})
    loan.end(instance=True)
loan.job("mark", inputs={"title": "title", "state": constant("returned")})

clash = Process("clash")
clash.job("clash")
