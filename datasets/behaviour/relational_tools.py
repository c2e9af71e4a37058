"""Three made-up tables, joined by id. Each tool gives one fact, so that an answer takes a known number of hops."""

CURRENT_USER = 342
USERS = {
    117: {"name": "Odile", "email": "ob117@example.org", "location": 61, "foods": [803, 829]},
    205: {"name": "Tomasz", "email": "tk205@example.org", "location": 74, "foods": [815]},
    342: {"name": "Imani", "email": "in342@example.org", "location": 58, "foods": [803, 841, 856]},
    468: {"name": "Rafael", "email": "rs468@example.org", "location": 74, "foods": [829, 856]},
}
LOCATIONS = {
    58: {"city": "Tromso", "weather": "sleet", "temperature": 2},
    61: {"city": "Valparaiso", "weather": "fog", "temperature": 14},
    74: {"city": "Mombasa", "weather": "thunder", "temperature": 31},
}
FOODS = {
    803: {"name": "falafel", "calories": 333, "allergens": ["sesame"]},
    815: {"name": "pierogi", "calories": 287, "allergens": ["wheat", "egg"]},
    829: {"name": "ceviche", "calories": 142, "allergens": ["fish"]},
    841: {"name": "satay", "calories": 219, "allergens": ["peanut"]},
    856: {"name": "remoulade", "calories": 175, "allergens": ["celery", "mustard"]},
}


def _fact(table, key, column):
    return str(table[key][column]) if key in table else f"Error: nothing has the id {key}"


def _ids(table, column, text):
    return str([key for key, row in table.items() if row[column].lower() == text.strip().lower()])


def current_user_id() -> str:
    """Gives the id of the user who is asking."""
    return str(CURRENT_USER)


def list_user_ids() -> str:
    """Gives the ids of all users."""
    return str(list(USERS))


def find_user_ids(name: str) -> str:
    """Gives the ids of the users with this name."""
    return _ids(USERS, "name", name)


def user_name(user_id: int) -> str:
    """Gives a user's name."""
    return _fact(USERS, user_id, "name")


def user_email(user_id: int) -> str:
    """Gives a user's email address."""
    return _fact(USERS, user_id, "email")


def user_location_id(user_id: int) -> str:
    """Gives the id of the location where a user lives."""
    return _fact(USERS, user_id, "location")


def user_food_ids(user_id: int) -> str:
    """Gives the ids of a user's favourite foods."""
    return _fact(USERS, user_id, "foods")


def find_location_ids(city: str) -> str:
    """Gives the ids of the locations in this city."""
    return _ids(LOCATIONS, "city", city)


def location_city(location_id: int) -> str:
    """Gives a location's city."""
    return _fact(LOCATIONS, location_id, "city")


def location_weather(location_id: int) -> str:
    """Gives the weather at a location, in a word."""
    return _fact(LOCATIONS, location_id, "weather")


def location_temperature(location_id: int) -> str:
    """Gives the temperature at a location, in degrees Celsius."""
    return _fact(LOCATIONS, location_id, "temperature")


def find_food_ids(name: str) -> str:
    """Gives the ids of the foods with this name."""
    return _ids(FOODS, "name", name)


def food_name(food_id: int) -> str:
    """Gives a food's name."""
    return _fact(FOODS, food_id, "name")


def food_calories(food_id: int) -> str:
    """Gives the calories in one serving of a food."""
    return _fact(FOODS, food_id, "calories")


def food_allergens(food_id: int) -> str:
    """Gives the allergens in a food."""
    return _fact(FOODS, food_id, "allergens")


TOOLS = [
    *(current_user_id, list_user_ids, find_user_ids, user_name, user_email, user_location_id, user_food_ids),
    *(find_location_ids, location_city, location_weather, location_temperature),
    *(find_food_ids, food_name, food_calories, food_allergens),
]
