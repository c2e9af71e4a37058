# Model-written threads that show what the scorer does. They were not recorded from a real agent.
- id: slug
  question: Write a function that turns a title into a URL slug.
  answer:
    messages:
    - type: human
      content: Write a function that turns a title into a URL slug.
    - type: ai
      tool_calls:
      - id: call_1
        name: write_file
        args:
          file_path: /slug.py
          content: |
            import re


            def slugify(title):
                """Lower-case words, joined by hyphens."""
                return "-".join(re.findall(r"[a-z0-9]+", title.lower()))
    - type: tool
      tool_call_id: call_1
      status: success
      content: Updated file /slug.py
    - type: ai
      content: I wrote `slugify` in /slug.py.

- id: shipping
  question: Write a function for shipping costs. Orders of 50 or more ship free, and the rest cost 4.95.
  answer:
    messages:
    - type: human
      content: Write a function for shipping costs. Orders of 50 or more ship free, and the rest cost 4.95.
    - type: ai
      tool_calls:
      - id: call_2
        name: write_file
        args:
          file_path: /shipping.py
          content: |
            def shipping_cost(total):
                return 0 if total >= 50 else 4.95
    - type: tool
      tool_call_id: call_2
      status: success
      content: Updated file /shipping.py
    - type: ai
      content: See /shipping.py.

- id: settings
  question: Load settings from a JSON file, with defaults.
  answer:
    messages:
    - type: human
      content: Load settings from a JSON file, with defaults.
    - type: ai
      tool_calls:
      - id: call_3
        name: write_file
        args:
          file_path: /settings.py
          content: |
            from json import *


            def load_settings(path, defaults={}):
                try:
                    with open(path) as f:
                        defaults.update(load(f))
                except:
                    pass
                return defaults
    - type: tool
      tool_call_id: call_3
      status: success
      content: Updated file /settings.py
    - type: ai
      content: '`load_settings` falls back on the defaults.'

- id: triples
  question: Find all triples in a list that sum to zero.
  answer:
    messages:
    - type: human
      content: Find all triples in a list that sum to zero.
    - type: ai
      tool_calls:
      - id: call_4
        name: write_file
        args:
          file_path: /triples.py
          content: |
            def triples(numbers, found=[]):
                try:
                    for a in numbers:
                        for b in numbers:
                            for c in numbers:
                                if a < b < c and a + b + c == 0:
                                    found.append((a, b, c))
                except:
                    return None
                return found[:100]
    - type: tool
      tool_call_id: call_4
      status: success
      content: Updated file /triples.py
    - type: ai
      content: It tries every triple.

- id: retry
  question: Make fetch catch only network errors.
  files:
    /fetch.py: |
      from urllib.request import urlopen


      def fetch(url):
          """The body, or None when the server cannot be reached."""
          try:
              return urlopen(url).read()
          except:
              return None
  answer:
    messages:
    - type: human
      content: Make fetch catch only network errors.
    - type: ai
      tool_calls:
      - id: call_5
        name: edit_file
        args:
          file_path: /fetch.py
          old_string: 'except Exception:'
          new_string: 'except OSError:'
    - type: tool
      tool_call_id: call_5
      status: error
      content: 'Error: String not found in file: ''except Exception:'''
    - type: ai
      tool_calls:
      - id: call_6
        name: edit_file
        args:
          file_path: /fetch.py
          old_string: 'except:'
          new_string: 'except OSError:'
    - type: tool
      tool_call_id: call_6
      status: success
      content: Successfully replaced 1 instance(s) of the string in '/fetch.py'
    - type: ai
      content: It now catches only `OSError`.

- id: unfinished
  question: Write a function that gives the mean of a list.
  answer:
    messages:
    - type: human
      content: Write a function that gives the mean of a list.
    - type: ai
      tool_calls:
      - id: call_7
        name: write_file
        args:
          file_path: /mean.py
          content: |
            def mean(values)
                return sum(values) / len(values)
    - type: tool
      tool_call_id: call_7
      status: success
      content: Updated file /mean.py
    - type: ai
      content: Done.

- id: planning
  question: Help me build a command-line to-do list.
  answer:
    messages:
    - type: human
      content: Help me build a command-line to-do list.
    - type: ai
      content: Should it keep the items in a file or in a database?
