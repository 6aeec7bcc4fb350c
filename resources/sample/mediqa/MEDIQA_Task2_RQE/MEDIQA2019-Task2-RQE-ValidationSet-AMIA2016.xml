<?xml version="1.0" encoding="UTF-8"?>
<MEDIQA2019-Task2-RQE-ValidationSet-AMIA2016>
<pair pid="1" value="true">
<chq>I get stabbing pains in my face from neuralgia. Which medicines work?</chq>
<faq>What are the treatments for neuralgia?</faq>
</pair>
<pair pid="2" value="false">
<chq>Can anything go wrong during a liver biopsy?</chq>
<faq>What does the liver do?</faq>
</pair>
<pair pid="3" value="true">
<chq>How do doctors find out whether someone has pancreatitis?</chq>
<faq>How is pancreatitis diagnosed?</faq>
</pair>
<pair pid="4" value="false">
<chq>How do doctors find out whether someone has pancreatitis?</chq>
<faq>How can pancreatitis be prevented?</faq>
</pair>
<pair pid="5" value="false">
<chq>A student at our school has meningitis. What signs should I watch for?</chq>
<faq>What are the symptoms of arthritis?</faq>
</pair>
<pair pid="6" value="false">
<chq>I get stabbing pains in my face from neuralgia. Which medicines work?</chq>
<faq>How common is neuralgia?</faq>
</pair>
<pair pid="7" value="false">
<chq>Why is my blood pressure high when I am only thirty?</chq>
<faq>How is blood pressure measured?</faq>
</pair>
<pair pid="8" value="true">
<chq>A student at our school has meningitis. What signs should I watch for?</chq>
<faq>What are the symptoms of meningitis?</faq>
</pair>
<pair pid="9" value="true">
<chq>My scan says bronchiectasis. Please explain what that means.</chq>
<faq>What is bronchiectasis?</faq>
</pair>
<pair pid="10" value="true">
<chq>Why is my blood pressure high when I am only thirty?</chq>
<faq>What causes hypertension?</faq>
</pair>
<pair pid="11" value="true">
<chq>Can anything go wrong during a liver biopsy?</chq>
<faq>What are the risks of a liver biopsy?</faq>
</pair>
<pair pid="12" value="false">
<chq>My scan says bronchiectasis. Please explain what that means.</chq>
<faq>What is diverticulitis?</faq>
</pair>
</MEDIQA2019-Task2-RQE-ValidationSet-AMIA2016>
