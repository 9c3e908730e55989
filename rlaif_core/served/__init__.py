"""Models behind an OpenAI-compatible server, such as vLLM, llama.cpp, Ollama or a paid API."""
