"""An armor API in the shape of Open5e's, with data of our own."""

from typing import Any

from sandbox.server import Request, Response, json_response

ARMORY_KEY = "not-a-real-armory-key"
ARMOR_TABLE = """CREATE TABLE {table} (
    ArmorId {identity}, Url varchar(2048), "Key" varchar(255) NOT NULL, AC_Display varchar(255), Category varchar(50),
    Name varchar(255), Grants_Stealth_Disadvantage bit, Strength_Score_Required int NULL, AC_Base int,
    AC_Add_DexMod bit, AC_Cap_DexMod int NULL, Document varchar(2048)
)"""
_NAMES = {
    "light": ["Quilted smock", "Reed vest", "Moth-silk coat", 'Courier\'s "lucky" jerkin'],
    "medium": ["Kettle mail", "Beetle-shell cuirass", "Rope harness, tarred", "Fjällräv hide"],
    "heavy": ["Bell-bronze plate", "Slate lamellar", "Anchor chain", "Furnace door"],
}


def _armor(origin: str) -> list[dict[str, Any]]:
    document = {"key": "sandbox", "name": "Sandbox Armory", "publisher": {"key": "factotum", "name": "Factotum"}}
    pieces = [(category, name) for category, names in _NAMES.items() for name in names]
    return [
        {
            "url": f"{origin}/v2/armor/sandbox_{number}/",
            "key": f"sandbox_{number}",
            "name": name,
            "category": category,
            "ac_display": f"{11 + number * 2 // 3}{'' if category == 'heavy' else ' + Dex'}",
            "ac_base": 11 + number * 2 // 3,
            "ac_add_dexmod": category != "heavy",
            "ac_cap_dexmod": 2 if category == "medium" else None,
            "grants_stealth_disadvantage": number > 5,
            "strength_score_required": number + 5 if category == "heavy" else None,
            "document": document,
        }
        for number, (category, name) in enumerate(pieces)
    ]


def armory(request: Request) -> Response:
    if request.headers.get("x-api-key") != ARMORY_KEY:
        return json_response({"detail": "Send the key in X-Api-Key."}, 401)
    rows, page = _armor(request.origin), int(request.query.get("page", 1))
    link = f"{request.origin}/v2/armor/?page="
    return json_response(
        {
            "count": len(rows),
            "next": f"{link}{page + 1}" if page * 5 < len(rows) else None,
            "previous": f"{link}{page - 1}" if page > 1 else None,
            "results": rows[(page - 1) * 5 : page * 5],
        }
    )
