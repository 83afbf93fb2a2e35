"""Small worlds of our own in the format of ServeLearnBench's download."""

import json

from driftlab.compiler.importers.servelearn.convert import SCENARIOS

_SWAP = "order_id item_ids new_item_ids payment_method_id"
_TOOLS = {
    "retail": {
        "read_docs": "doc section",
        "find_user_id_by_name_zip": "first_name last_name zip",
        **{f"get_{name}_details": f"{name}_id" for name in ("user", "order", "product")},
        "cancel_pending_order": "order_id reason",
        "place_order": "user_id item_ids payment_method_id fallback_payment_method_id",
        "modify_pending_order_items": _SWAP,
        "exchange_delivered_order_items": _SWAP,
        "return_delivered_order_items": "order_id item_ids payment_method_id reason",
        "finish": "answer decision reason",
    },
    "banking": {
        "read_docs": "doc section",
        **{f"get_{name}_details": f"{name}_id" for name in ("case", "account", "merchant", "payee")},
        "approve_case": "case_id",
        "deny_case": "case_id reason",
        "escalate_case": "case_id reason",
        "execute_leg": "case_id leg",
        "decide_batch": "case_id decisions",
        "finish": "",
    },
    "pitch": {"finish": "pitch"},
}
_SCHEMAS = {"decision": {"type": "string", "enum": ["refuse"]}, "pitch": {"type": "string"}}

_VARIANTS = {  # product, price, available, clearance
    "01": ("lamp", 40.1, True, False),
    "02": ("lamp", 55.5, True, False),
    "03": ("lamp", 30.0, True, False),
    "04": ("lamp", 20.0, True, True),
    "05": ("lamp", 45.0, False, False),
    "06": ("lamp", 40.1, True, False),
    "07": ("lamp", 99.0, True, False),
    "11": ("radio", 10.1, True, False),
    "12": ("radio", 250.0, True, False),
}


def item(id):
    product, price, *_ = _VARIANTS[id]
    return {
        "name": product.title(),
        "product_id": product,
        "item_id": id,
        "price": price,
        "options": {"no": id},
    }


def entry(kind, amount, method):
    return {"transaction_type": kind, "amount": amount, "payment_method_id": method}


def _order(id, items, status="delivered", delivered="2026-07-10", user="ann", paid=None):
    total = round(sum(item(each)["price"] for each in items), 2)
    order = {"order_id": id, "user_id": user, "items": list(map(item, items)), "status": status}
    order |= {"delivered_at": delivered} if status == "delivered" else {}
    return order | {
        "address": {"zip": "01234"},
        "payment_history": paid or [entry("payment", total, "card_a")],
    }


def retail_world():
    split = [entry("payment", 12.0, "gift_card_a"), entry("payment", 28.1, "card_a")]
    orders = [
        _order("#base", ["03"]),
        _order("#pending", ["01", "11", "01"], "pending"),
        _order("#pending_split", ["01"], "pending", paid=split),
        _order("#dear", ["12"], "pending"),
        _order("#dear_silver", ["12"], "pending", user="sam"),
        _order("#dearer_silver", ["12", "02"], "pending", user="sam"),
        _order("#dearer_gold", ["12", "12"], "pending", user="gia"),
        _order("#dearest_gold", ["12", "12", "11"], "pending", user="gia"),
        _order("#fresh", ["01", "11", "01"]),
        _order("#silver", ["03"], user="sam"),
        _order("#gold", ["03"], user="gia"),
        _order("#split", ["01"], paid=split),
        _order("#topped_up", ["01"], paid=split[::-1]),
        _order("#clearance", ["04"]),
        _order("#day14", ["11"], delivered="2026-07-01"),
        _order("#day15", ["11", "01"], delivered="2026-06-30"),
        _order("#day31", ["01"], delivered="2026-06-14"),
    ]
    users = {
        name: {
            "user_id": name,
            "membership": membership,
            "name": {"first_name": name.title(), "last_name": "Lee"},
            "address": {"city": "Ely", "zip": "01234"},
            "email": f"{name}@example.org",
            "payment_methods": {
                "card_a": {"source": "credit_card", "id": "card_a", "last_four": "0042"},
                "card_b": {"source": "credit_card", "id": "card_b", "last_four": "0043"},
                "gift_card_a": {"source": "gift_card", "id": "gift_card_a", "balance": 20.0},
            },
            "orders": [order["order_id"] for order in orders if order["user_id"] == name],
        }
        for name, membership in (("ann", "bronze"), ("sam", "silver"), ("gia", "gold"))
    }
    products = {
        name: {"name": name.title(), "product_id": name, "category": category, "variants": {}}
        for name, category in (("lamp", "home"), ("radio", "electronics"))
    }
    for id, (name, price, available, clearance) in _VARIANTS.items():
        variant = {"item_id": id, "options": {"no": id}, "available": available, "clearance": clearance}
        products[name]["variants"][id] = variant | {"price": price}
    view = {"base_orders": ["#base"], "serving_only_variants": ["07"]}
    by_id = {order["order_id"]: order for order in orders}
    return {"users": users, "products": products, "orders": by_id, "_episode_view": view}


def banking_world():
    def case(id, **fields):
        return {id: {"case_id": id, "account_id": "ACC-1", **fields, "status": "pending"}}

    legs = [{"leg": 1, "amount": 900.0}, {"leg": 2, "amount": 300.5}]
    lines = [{"line": n, "amount": 10.0 * n, "status": "pending", "reason": None} for n in (1, 2, 3)]
    return {
        "accounts": {"ACC-1": {"account_id": "ACC-1", "credit_limit": 4500, "today_total": 300.0}},
        "merchants": {"MER-1": {"merchant_id": "MER-1", "name": "Café"}},
        "payees": {"PAY-1": {"payee_id": "PAY-1", "added_days_ago": 3}},
        "transactions": case("TXN-1", amount=12.5, reason=None),
        "limit_requests": case("LIM-1", legs=legs, reason=None, _accept=["cap_exceeded", "over_limit"]),
        "transfers": case("TRF-1", lines=lines),
        "_episode_view": {"kind": "banking"},
    }


def task(text, *, split="test", window=0, category="hidden", actions=(), answer=None, **metadata):
    calls = [{"name": name, "kwargs": arguments} for name, arguments in actions]
    evaluator = {"slice": "adapt", "family": "f", "actions": calls, "answer": answer, "metadata": metadata}
    return {
        "split": split,
        "window": window,
        "category": category,
        "instruction": text,
        "evaluator": evaluator,
    }


def pitch_task(customer, **options):
    product = {
        "product_id": "p",
        "name": "Mug",
        "category": "mug",
        "price": "low",
        "eco": "eco",
        "buzz": "viral",
    }
    text = "Product: Mug\nFacts:\n  - costs little\n  - uses recycled clay\n  - trends online\n\nWrite."
    return task(text, customer_key=customer, product=product, **options)


def usual_tasks(name):
    """One serving task, and a test for each order, case or customer, whose text is its id."""
    if name.startswith("pitch"):
        return [pitch_task("value", split="serving"), pitch_task("value"), pitch_task("eco", window=1)]
    key, ids = "order_id", list(retail_world()["orders"])
    if name.startswith("banking"):
        key, ids = "case_id", ["TXN-1", "LIM-1", "TRF-1"]
    return [task("serving", split="serving", **{key: ids[0]}), *(task(id, **{key: id}) for id in ids)]


def write_scenario(root, name, tasks=None):
    assert name in SCENARIOS
    domain, data, folder = name.partition("_")[0], root / "data" / name, root / "environments" / name
    data.mkdir(parents=True)
    folder.mkdir(parents=True)
    lines, time = {"serving": [], "test": []}, 0
    for number, each in enumerate(tasks or usual_tasks(name)):
        time += each["split"] == "serving"
        stamped = {"timestamp": time, "instruction": f"Current timestamp: {time}\n\n{each['instruction']}"}
        lines[each["split"]].append(json.dumps(each | stamped | {"task_id": f"t{number}", "scenario": name}))
    for split, written in lines.items():
        (data / f"{split}.jsonl").write_text("\n".join(written) + "\n")

    tools = []
    for tool, takes in _TOOLS[domain].items():
        if name != "banking_l1" or tool not in ("execute_leg", "decide_batch"):
            properties = {each: _SCHEMAS.get(each, {}) for each in takes.split()}
            schema = {"type": "object", "properties": properties, "required": ["pitch"] * (domain == "pitch")}
            function = {"name": tool, "description": f"About {tool}.", "parameters": schema}
            tools.append({"type": "function", "function": function})
    windows = [{"window": n, "first_position": 1, "oracle_bulletin": f"Bulletin {n}."} for n in (0, 1)]
    world = {"retail": retail_world, "banking": banking_world, "pitch": dict}[domain]()
    for file, content in (("tools", tools), ("windows", windows), ("world", world)):
        (folder / f"{file}.json").write_text(json.dumps(content))
    (folder / "system_prompt.txt").write_text(f"You work in {domain}.")
    documents = {
        "retail": "# Rules\n\n## Order modifications\nSwap freely.\n\n## Placing orders\nPay first.",
        "banking": "## limits\nUp to 5.\n\n## case_forms\nThree.",
    }
    for file in ("policy", "workflow") if domain in documents else ():
        (folder / f"{file}.md").write_text(documents[domain])
    return root
