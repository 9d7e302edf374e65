"""A chatbot written for Mem0 with LangChain. Only the two marked lines differ from Mem0's.

    uv run --with langchain-openai python scenarios/mem0_chatbot.py [USER]

It needs OPENAI_API_KEY, or OPENAI_BASE_URL as well for another server. Tell it something about
yourself, end it with Ctrl-D, and start it again.
"""

import sys

from langchain_core.prompts import ChatPromptTemplate
from langchain_openai import ChatOpenAI

from pagefault import Memory  # was: from mem0 import Memory

memory = Memory()  # was: memory = Memory.from_config(config)

prompt = ChatPromptTemplate(
    [("system", "Be helpful. What you know of the user:\n{known}"), ("human", "{question}")]
)
chain = prompt | ChatOpenAI(model="gpt-6.1-terra", streaming=True, use_responses_api=False)


def answer(question, user_id):
    found = memory.search(question, filters={"user_id": user_id}, top_k=5)
    known = "\n".join(f"- {each['memory']}" for each in found["results"])
    reply = chain.invoke({"known": known, "question": question}).text
    exchange = [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
    memory.add(exchange, user_id=user_id)
    return reply


def main(user_id="sam"):
    for line in filter(str.strip, sys.stdin):
        print(answer(line.strip(), user_id))
    for each in memory.get_all(filters={"user_id": user_id})["results"]:
        print(f"Remembered: {each['memory']}")
    memory.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
